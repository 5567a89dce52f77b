"""What is known of the form of session ids. Commands that never open the log import this, so it imports nothing."""

# After the id, so that the start of the host's id still finds the session. A session that we watched keeps the bare id.
IMPORTED = "@imported"
# These ids begin with a time, as a UUID of version 7 does, so it is their end that tells them apart.
TIMED_IDS, SHORT_ID = ("ses_*", "????????-????-7???-????-????????????"), 8
