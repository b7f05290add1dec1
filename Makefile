PYTHON ?= python3

.PHONY: demo install test test-lowest

demo install test test-lowest:
	$(PYTHON) tasks.py $@
