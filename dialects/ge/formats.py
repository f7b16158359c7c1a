"""GE's formats, which say what the axes of the tensor on a port stand for."""

from msir.dialects.diagnostics import closest

_IN_ORDER_OF_CODE = """
    NCHW NHWC ND NC1HWC0 FRACTAL_Z NC1C0HWPAD NHWC1C0 FSR_NCHW FRACTAL_DECONV C1HWNC0
    FRACTAL_DECONV_TRANSPOSE FRACTAL_DECONV_SP_STRIDE_TRANS NC1HWC0_C04 FRACTAL_Z_C04 CHWN
    FRACTAL_DECONV_SP_STRIDE8_TRANS HWCN NC1KHKWHWC0 BN_WEIGHT FILTER_HWCK
    HASHTABLE_LOOKUP_LOOKUPS HASHTABLE_LOOKUP_KEYS HASHTABLE_LOOKUP_VALUE
    HASHTABLE_LOOKUP_OUTPUT HASHTABLE_LOOKUP_HITS C1HWNCoC0 MD NDHWC FRACTAL_ZZ FRACTAL_NZ
    NCDHW DHWCN NDC1HWC0 FRACTAL_Z_3D CN NC DHWNC FRACTAL_Z_3D_TRANSPOSE FRACTAL_ZN_LSTM
    FRACTAL_Z_G RESERVED ALL NULL ND_RNN_BIAS FRACTAL_ZN_RNN NYUV NYUV_A NCL FRACTAL_Z_WINO
    C1HWC0 FRACTAL_NZ_C0_16 FRACTAL_NZ_C0_32 FRACTAL_NZ_C0_2 FRACTAL_NZ_C0_4 FRACTAL_NZ_C0_8
"""
_INTERNAL_TO_THE_DEVICE = """
    NC1HWC0 FRACTAL_Z NC1C0HWPAD NHWC1C0 FRACTAL_DECONV C1HWNC0 FRACTAL_DECONV_TRANSPOSE
    FRACTAL_DECONV_SP_STRIDE_TRANS NC1HWC0_C04 FRACTAL_Z_C04 FRACTAL_DECONV_SP_STRIDE8_TRANS
    NC1KHKWHWC0 C1HWNCoC0 FRACTAL_ZZ FRACTAL_NZ NDC1HWC0 FRACTAL_Z_3D FRACTAL_Z_3D_TRANSPOSE
    FRACTAL_ZN_LSTM FRACTAL_Z_G ND_RNN_BIAS FRACTAL_ZN_RNN NYUV NYUV_A
"""

FORMAT_CODES = {name: code for code, name in enumerate(_IN_ORDER_OF_CODE.split())}
BANNED_FORMATS = frozenset(_INTERNAL_TO_THE_DEVICE.split())


def check_format(port: str, format: object) -> None:
    """The message continues a sentence that begins with the operator's name."""
    if not isinstance(format, str) or format not in FORMAT_CODES:
        guesses = closest(str(format).upper().removeprefix("FORMAT_"), FORMAT_CODES)
        nearest = "".join(f'; the nearest is "{guess}"' for guess in guesses)
        raise ValueError(f"has {format!r} on '{port}', which is no format{nearest}")
    if format in BANNED_FORMATS:
        raise ValueError(
            f"has format {format} on '{port}', which graph building refuses; "
            "use a plain format such as ND, NCHW or NHWC"
        )
