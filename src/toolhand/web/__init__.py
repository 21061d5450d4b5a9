"""`toolhand web`: a page to chat with tools, see each step, and try a tool by hand.

The server keeps what the page shows, as a feed of items. The page only asks for changes and draws them, so it can be
closed or reloaded at any time.
"""
