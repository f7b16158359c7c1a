# RUN: ms-opt "%s" --entry outer -p pyfront-lower-jumps | filecheck "%s"


def outer():
    # CHECK-LABEL: pyfront.function "early_return"
    # CHECK: pyfront.store "$value"
    # CHECK: pyfront.store "$returned"
    # CHECK: pyfront.unless "$returned"
    # CHECK-NOT: pyfront.return
    def early_return(a):
        if a:
            return 1
        return 2

    # CHECK-LABEL: pyfront.function "loop_exits"
    # CHECK: pyfront.for "x" (%{{.*}}) <until = ["$broke1"]>
    # CHECK: pyfront.unless "$continued1"
    # CHECK: pyfront.unless "$broke1"
    # CHECK-NEXT: pyfront.load "print"
    def loop_exits(xs):
        for x in xs:
            if x:
                continue
            break
        else:
            print()

    # CHECK-LABEL: pyfront.function "last_return_needs_no_flag"
    # CHECK-NEXT: %[[A:.*]] = pyfront.load "a"
    # CHECK-NEXT: pyfront.yield(%[[A]])
    def last_return_needs_no_flag(a):
        return a
