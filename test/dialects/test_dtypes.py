from xdsl.dialects.builtin import TensorType, f32

from msir.dialects.dtypes import F32, Spec, spec_of


def test_a_new_type_at_the_address_of_a_freed_one_gets_its_own_spec():
    for extent in range(200):
        assert spec_of(TensorType(f32, [extent])) == Spec((extent,), F32)
