from outlast.activities.schedules import ScheduledSteps as Heartbeats

__all__ = ["Heartbeats"]
