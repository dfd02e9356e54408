import tests.support  # noqa: F401  (puts the built package on the path)
