// The prototype that custom_op.py loads.
#include "graph/operator_reg.h"

namespace ge {
REG_OP(GatedResidual)
    .INPUT(x, "T")
    .INPUT(gate, "T")
    .OUTPUT(y, "T")
    .ATTR(weight, Float, 0.5f)
    .DATATYPE(T, TensorType({DT_FLOAT, DT_DOUBLE}))
    .OP_END_FACTORY_REG(GatedResidual)
}
