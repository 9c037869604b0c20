"""All that needs torch. The rest of the package imports it late, so that hashing does not."""

from assaykit.errors import require_extra

require_extra("toplochash", "torch", "torch", "transformers")
