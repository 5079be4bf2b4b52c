"""`ork serve`: one model behind OpenAI's HTTP interface. It needs the packages of the extra `serve`."""

from .listener import listen, serve
from .service import Service

__all__ = ["Service", "listen", "serve"]
