"""`whyfit serve`: one model and one table behind an API and pages, on Starlette and uvicorn.

Nothing here imports those two until a server is started, so `whyfit explain` shares ``notices``.

In reading order:

- notices.py: each row's decision, values, reasons and next step, for the command and the server.
- service.py: the one object that every route asks. identifiers.py finds its rows by name, and
  cells.py types the cells of a request as those of a file are typed.
- api.py, openapi.py: ``POST /api/explain``, its description, and the health check.
- pages/: the search, a row's page, and what if.
- guard.py: the host, token, origin and size that every request is held to, and the headers of
  every answer.
- application.py: the routes behind the guard. listening.py: the socket, and uvicorn.
"""
