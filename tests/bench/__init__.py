import os

import tests.support  # noqa: F401  (puts the built package on the path)

os.environ.setdefault("LANCE_LOG", "error")
