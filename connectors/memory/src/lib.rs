//! Tables held in the coordinator's memory.
