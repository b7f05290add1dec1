PYTHON ?= python3

.PHONY: demo test test-lowest

demo test test-lowest:
	$(PYTHON) tasks.py $@
