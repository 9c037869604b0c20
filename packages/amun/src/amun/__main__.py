"""For launchers, which start a module: `accelerate launch -m amun unlearn ...`."""

from .cli import main

if __name__ == "__main__":
    main()
