"""Small programs that MindSpore and msir both run, for `check_mindir.py`."""
