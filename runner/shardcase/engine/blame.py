"""Which layer MindSpore was working on when it refused."""

from shardcase.engine.scopes import Scopes


def blamed_layer(exception: str, scopes: Scopes) -> str | None:
    return None
