"""Serve over HTTP: `address` reads [HOST:]PORT, `guard` protects an ASGI app, `runner` runs it, `openai` is one.

    address = parse_address("8000")
    run(Guard(my_app, hosts=address.names), address, path="/mcp")

`openai.app` comes guarded. It takes an agent that all clients share, or a factory of an agent for each request, which
it closes afterwards, and with it the `Tool` objects that it was given whole. So a command that uses `find_offers`
makes each `Tool` class anew in the factory, and refuses a ready-made object unless it was told to share:

    def factory() -> Agent:
        return Agent(tools=[offer() if isinstance(offer, type) else offer for offer in offers], **keywords)

    shared = make_agent(source, **options)  # with --shared, or when SOURCE has only functions
    run(openai.app(shared or factory, name="tools", hosts=address.names), address, path="/v1")

Make `keywords` once, so that the agents share one `Model` and its connections.
"""
