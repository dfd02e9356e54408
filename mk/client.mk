# libblobd, blobctl, and the Python package as the tests import it from $(BUILD)/python.

.PHONY: python
python:
