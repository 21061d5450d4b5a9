"""A run's steps as log records. They hold names, counts and times, and nothing that was said."""

from __future__ import annotations

import logging

import toolhand.events as events

_LOG = logging.getLogger("toolhand")


def log(event: events.Event) -> None:
    if event.depth:  # a nested run logs for itself
        return
    match event:
        case events.RequestStarted():
            _LOG.debug("Request %d to %s", event.number, event.model)
        case events.ReplyReceived(reply=reply):
            _LOG.debug("Reply in %.3f s: %d calls, finish %s", event.seconds, len(reply.calls), reply.finish)
        case events.CallFinished(source=source) if source.error is None:
            _LOG.debug("Call to %s ended in %.3f s", source.name, event.seconds)
        case events.CallFinished(source=source):
            why = type(source.exception).__name__ if source.exception else "no result"
            _LOG.info("Call to %s failed: %s", source.name, why)
        case events.Waiting():
            _LOG.info("Waiting %.1f s before the next request", event.seconds)
        case events.ViewCompacted():
            _LOG.info("Compacted the view from about %d tokens to %d", event.before, event.after)
        case events.RunFinished(result=result):
            _LOG.debug("Run %s in %.3f s: %s", result.status, event.seconds, result.usage)
        case events.RunFailed():
            _LOG.info("Run failed after %.3f s: %s", event.seconds, type(event.error).__name__)
