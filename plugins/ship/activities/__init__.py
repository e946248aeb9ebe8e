"""A job's activities. They alone hold the forge's token."""

from .beginning import begin as begin
from .beginning import only_for_its_agent as only_for_its_agent
from .delivering import note_litter as note_litter
from .delivering import prepare as prepare
from .delivering import push as push
from .delivering import survey as survey
from .delivering import tidy as tidy
from .looking import look as look
from .orders import give as give
from .posting import merge as merge
from .posting import open_pull as open_pull
from .posting import post as post
from .queue import follow as follow
from .queue import locate as locate
from .queue import search as search
from .queue import start as start
from .session import show as show
