"""One codec for each wire format. A codec turns values into bytes and back, and does no I/O."""
