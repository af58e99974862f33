"""The HTTP and WebSocket API, and the page that uses it. This needs the extra `[serve]`."""

from increhar.serve.server import serve

__all__ = ["serve"]
