"""The pages of `whyfit serve`, for a clerk with one customer on the phone.

The server renders every page whole, from the report's own pieces, so forms work without script.
The script sends the same forms in the background, and moves the parts that changed into place.

In reading order:

- desk.py: what all pages share.
- listing.py: search, filters, order and paging.
- fields.py: a column as a control.
- outcome.py: the model's answer for one row, and how it differs from another.
- what_if.py: a form's edits, their messages, and recourse.
- views.py: the routes. ``templates/`` and ``static/`` hold the markup, styles and script.
"""

from whyfit._server.pages.views import routes

__all__ = ["routes"]
