from .definition import CompiledEnv as CompiledEnv
from .definition import Spaces as Spaces
from .draws import integer as integer
from .draws import normal as normal
from .draws import uniform as uniform
from .envs import CompiledEnvs as CompiledEnvs
from .finding import compiled_form as compiled_form
