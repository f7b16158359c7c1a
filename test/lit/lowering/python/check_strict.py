# RUN: not ms-opt "%s" --entry chained -p pyfront-check-strict 2>&1 | filecheck "%s"
# RUN: ms-opt "%s" --entry plain -p pyfront-check-strict | filecheck "%s" --check-prefix PLAIN


# CHECK: check_strict.py:8:12: error: TypeError: a chained comparison is not supported
# CHECK: help: this is a restriction of the STRICT syntax level
def chained(a, b):
    return 0 < a < b


# PLAIN: pyfront.short_circuit "and"
def plain(a, b):
    return a > 0 and a < b
