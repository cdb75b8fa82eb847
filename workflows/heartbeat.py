from outlast.workflows.schedules import HeartbeatPoll

__all__ = ["HeartbeatPoll"]
