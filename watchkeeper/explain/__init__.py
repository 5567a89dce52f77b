"""Events and states become sentences here, and only here. The text is not escaped for any medium.

- What people ask for: `status` and its `line`, `activity` with its `narrator`, `why/`, `notes`, `trials`, and
  `report` with its `cost`, `files`, `gaps` and `results`.
- What the actors send: `messages`.
- The words for codes: `reasons`, `stops`, `actions`, `outcomes`, `checks` and `requests`; and for amounts, `phrases`.
"""
