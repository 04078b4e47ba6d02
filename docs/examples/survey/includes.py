"""Reports which of the project's folders each file includes."""

import re
from pathlib import Path

from relay import call, receive

task = receive()
found = [
    f"{file} {folder}"
    for file in task["payload"].split()
    for folder in re.findall(r'^#include "([\w-]+)/', Path(file).read_text(), re.MULTILINE)
]
call("message.send", to=task["from"], type="report", payload="\n".join(found))
call("sandbox.complete", summary=f"followed {len(found)} includes")
