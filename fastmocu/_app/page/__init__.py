"""The page of ``fastmocu label``.

The `server` answers the browser from the `desk`, which hands out rows and logs their labels, and
never waits for the model. The `worker` alone has the learner: it follows the desk's labels, and
keeps it stocked with picks. `cards` lays out a row, and `static/` is what the browser runs.
"""
