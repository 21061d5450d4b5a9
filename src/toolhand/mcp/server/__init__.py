"""Serving tools: `service` answers the protocol, over the transports in `stdio` and `http`."""
