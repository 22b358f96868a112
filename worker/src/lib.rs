//! Runs the tasks that coordinators send.
