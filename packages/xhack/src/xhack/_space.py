"""The built-in pipelines: an encoder, a scaler, perhaps a reduction, and one model."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna
from numpy.typing import NDArray
from sklearn import ensemble, linear_model, neighbors, neural_network, preprocessing, svm, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_classif, f_regression
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from ._table import Table, plain_columns

MAX_CATEGORIES = 50  # rarer ones share a column

_SCALERS = {
    "standard": preprocessing.StandardScaler,
    "minmax": preprocessing.MinMaxScaler,
    "robust": preprocessing.RobustScaler,
}


def fit_encoder(table: Table, rows: NDArray[np.intp]) -> tuple[Pipeline, NDArray[np.intp]]:
    """Median imputation and one-hot encoding, and the feature behind each encoded column."""
    numeric = np.flatnonzero(~table.is_categorical)
    categorical = np.flatnonzero(table.is_categorical).tolist()
    one_hot = preprocessing.OneHotEncoder(
        handle_unknown="ignore", max_categories=MAX_CATEGORIES, sparse_output=False
    )
    imputer = SimpleImputer(strategy="median", keep_empty_features=True)
    columns = ColumnTransformer(
        [("numbers", imputer, numeric.tolist()), *((str(c), one_hot, [c]) for c in categorical)]
    )
    plain = preprocessing.FunctionTransformer(
        plain_columns, kw_args={"is_categorical": table.is_categorical.tolist()}
    )
    encoder = Pipeline([("plain", plain), ("columns", columns)]).fit(table.rows(rows))
    spans = [columns.output_indices_[str(c)] for c in categorical]
    sources = [*numeric, *np.repeat(categorical, [span.stop - span.start for span in spans])]
    return encoder, table.feature_of[np.array(sources, np.intp)]


@dataclass(frozen=True)
class BuiltInSpace:
    """Turns an Optuna trial into the steps that follow the encoder."""

    name: str
    n_classes: int  # 0 for regression
    n_rows: int
    n_encoded: int

    def __call__(self, trial: optuna.trial.BaseTrial) -> Pipeline:
        families = ["logistic" if self.n_classes else "linear", "tree", "random_forest"]
        families += ["extra_trees", "gradient_boosting", "neighbours"]
        families += ["mlp", "svm"] if self.name == "full" else []
        family = trial.suggest_categorical("family", families)
        scaler = _SCALERS[trial.suggest_categorical("scaler", list(_SCALERS))]()
        reduction = trial.suggest_categorical("reduction", ["none", "selection", "pca"])
        return Pipeline(
            [
                ("scale", scaler),
                ("select", self._selection(trial) if reduction == "selection" else "passthrough"),
                ("pca", self._pca(trial) if reduction == "pca" else "passthrough"),
                ("model", getattr(self, f"_{family}")(_Prefixed(trial, family))),
            ]
        )

    def _selection(self, trial: optuna.trial.BaseTrial) -> Any:
        k = math.ceil(trial.suggest_float("selection.fraction", 0.3, 1.0) * self.n_encoded)
        return SelectKBest(f_classif if self.n_classes else f_regression, k=k)

    def _pca(self, trial: optuna.trial.BaseTrial) -> Any:
        return PCA(trial.suggest_float("pca.variance", 0.8, 0.999), svd_solver="full")

    def _logistic(self, draw: "_Prefixed") -> Any:
        strength, is_l1 = draw.real("C", 0.01, 100, log=True), draw.is_l1()
        solver = "lbfgs" if not is_l1 else "liblinear" if self.n_classes == 2 else "saga"
        return linear_model.LogisticRegression(
            C=strength, l1_ratio=float(is_l1), solver=solver, max_iter=300
        )

    def _linear(self, draw: "_Prefixed") -> Any:
        penalty = 1 / draw.real("C", 0.01, 100, log=True)
        if draw.is_l1():  # lasso's loss is a mean, and ridge's a sum
            return _on_unit_target(linear_model.Lasso(alpha=penalty / self.n_rows))
        return linear_model.Ridge(alpha=penalty)

    def _tree(self, draw: "_Prefixed") -> Any:
        kind = tree.DecisionTreeClassifier if self.n_classes else tree.DecisionTreeRegressor
        return kind(max_depth=draw.count("depth", 2, 12), min_samples_leaf=draw.leaf())

    def _random_forest(self, draw: "_Prefixed") -> Any:
        kinds = ensemble.RandomForestClassifier, ensemble.RandomForestRegressor
        return _forest(kinds[not self.n_classes], draw)

    def _extra_trees(self, draw: "_Prefixed") -> Any:
        kinds = ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor
        return _forest(kinds[not self.n_classes], draw)

    def _gradient_boosting(self, draw: "_Prefixed") -> Any:
        kinds = ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor
        return kinds[not self.n_classes](
            n_estimators=50,
            learning_rate=draw.real("rate", 0.03, 0.5, log=True),
            max_depth=draw.count("depth", 1, 4),
            max_features=draw.real("features", 0.1, 1.0),
        )

    def _neighbours(self, draw: "_Prefixed") -> Any:
        kind = neighbors.KNeighborsClassifier if self.n_classes else neighbors.KNeighborsRegressor
        return kind(draw.count("k", 3, min(50, self.n_rows), log=True), algorithm="brute")

    def _mlp(self, draw: "_Prefixed") -> Any:
        settings = {
            "hidden_layer_sizes": (draw.count("width", 8, 128, log=True),),
            "alpha": draw.real("alpha", 1e-4, 10, log=True),
            "learning_rate_init": draw.real("rate", 1e-3, 3e-2, log=True),
            "max_iter": 100,
        }
        if self.n_classes:
            return neural_network.MLPClassifier(**settings)
        return _on_unit_target(neural_network.MLPRegressor(**settings))

    def _svm(self, draw: "_Prefixed") -> Any:
        strength = draw.real("C", 0.1, 100, log=True)
        gamma = draw.real("gamma", 0.03, 3, log=True) / self.n_encoded
        if self.n_classes:
            return CalibratedClassifierCV(svm.SVC(C=strength, gamma=gamma), cv=3, ensemble=False)
        return _on_unit_target(svm.SVR(C=strength, gamma=gamma))


@dataclass(frozen=True)
class _Prefixed:
    """Each family's parameters have their own names, so that a search learns each separately."""

    trial: optuna.trial.BaseTrial
    family: str

    def real(self, name: str, low: float, high: float, *, log: bool = False) -> float:
        return self.trial.suggest_float(f"{self.family}.{name}", low, high, log=log)

    def count(self, name: str, low: int, high: int, *, log: bool = False) -> int:
        return self.trial.suggest_int(f"{self.family}.{name}", low, high, log=log)

    def leaf(self) -> int:
        return self.count("leaf", 1, 20, log=True)

    def is_l1(self) -> bool:
        return self.trial.suggest_categorical(f"{self.family}.penalty", ["l1", "l2"]) == "l1"


def _forest(kind: Any, draw: _Prefixed) -> Any:
    features = draw.real("features", 0.05, 1.0)
    return kind(n_estimators=50, max_features=features, min_samples_leaf=draw.leaf())


def _on_unit_target(regressor: Any) -> Any:
    scaler = preprocessing.StandardScaler()
    return TransformedTargetRegressor(regressor, transformer=scaler, check_inverse=False)
