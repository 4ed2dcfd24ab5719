from support.qualcomm import board, models, tool_server  # noqa: F401
