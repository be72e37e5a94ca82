"""From what the user names to what a worker loads: workspaces, the Hub, interpreters and consent."""
