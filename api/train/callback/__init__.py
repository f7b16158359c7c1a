"""Callbacks, which `Model` invokes around each step and epoch."""

from msir.train.callback import _base, _checkpoint, _monitors, _recovery, _steering, _summary
from msir.train.callback._base import *
from msir.train.callback._base import _CallbackManager as _CallbackManager
from msir.train.callback._base import _InternalCallbackParam as _InternalCallbackParam
from msir.train.callback._base import _set_cur_net as _set_cur_net
from msir.train.callback._checkpoint import *
from msir.train.callback._monitors import *
from msir.train.callback._recovery import *
from msir.train.callback._steering import *
from msir.train.callback._summary import *

__all__ = []
__all__ += _base.__all__
__all__ += _checkpoint.__all__
__all__ += _monitors.__all__
__all__ += _steering.__all__
__all__ += _recovery.__all__
__all__ += _summary.__all__
