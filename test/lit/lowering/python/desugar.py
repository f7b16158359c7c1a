# RUN: ms-opt "%s" --entry outer -p pyfront-desugar | filecheck "%s"


def outer():
    # CHECK-LABEL: pyfront.function "as_a_value"
    # CHECK: %[[A:.*]] = pyfront.load "a"
    # CHECK: pyfront.choose
    # CHECK-NEXT: pyfront.yield(%[[A]])
    def as_a_value(a, b):
        return a or b

    # CHECK-LABEL: pyfront.function "as_a_condition"
    # CHECK: %[[BOTH:.*]] = pyfront.choose
    # CHECK: pyfront.truth
    # CHECK: pyfront.constant "False"
    # CHECK: pyfront.if(%[[BOTH]])
    def as_a_condition(a, b):
        if a and b:
            print()

    # CHECK-LABEL: pyfront.function "chain"
    # CHECK: %[[B:.*]] = pyfront.load "b"
    # CHECK: pyfront.binary "<" (%{{.*}}, %[[B]])
    # CHECK: pyfront.binary "<=" (%[[B]], %{{.*}})
    def chain(a, b, c):
        return a < b <= c

    # CHECK-LABEL: pyfront.function "comprehension"
    # CHECK: %[[ITEMS:.*]] = pyfront.collect "list"
    # CHECK: pyfront.scope <locals = ["x"]>
    # CHECK: pyfront.append(%[[ITEMS]],
    def comprehension(xs):
        return [x for x in xs]

    # CHECK-LABEL: pyfront.function "assertion"
    # CHECK: pyfront.load "AssertionError"
    # CHECK: pyfront.raise
    def assertion(a):
        assert a

    # CHECK-LABEL: pyfront.function "one_comparison_stays"
    # CHECK-NOT: pyfront.choose
    def one_comparison_stays(a, b):
        return a < b
