"""The events of a realtime connection."""

from pcx_worker.events import Hook
from pcx_worker.realtime.client import Client, Message
from pcx_worker.routing.event import RequestEvent


class RealtimeConnectRequestEvent(RequestEvent):
    def __init__(self, parent: RequestEvent, client: Client) -> None:
        super().__init__(parent.exchange)
        self.client = client


class RealtimeSubscribeRequestEvent(RealtimeConnectRequestEvent):
    def __init__(self, parent: RequestEvent, client: Client, subscriptions: list[str]) -> None:
        super().__init__(parent, client)
        self.subscriptions = subscriptions


class RealtimeMessageEvent(RealtimeConnectRequestEvent):
    """A handler that does not call `next` withholds the message."""

    def __init__(self, parent: RequestEvent, client: Client, message: Message) -> None:
        super().__init__(parent, client)
        self.message = message


class RealtimeHooks:
    def __init__(self) -> None:
        super().__init__()
        self.realtime_connect_request = Hook[RealtimeConnectRequestEvent](
            "realtime_connect_request"
        )
        self.realtime_subscribe_request = Hook[RealtimeSubscribeRequestEvent](
            "realtime_subscribe_request"
        )
        self.realtime_message_send = Hook[RealtimeMessageEvent]("realtime_message_send")
