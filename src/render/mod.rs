//! Shows plans, progress, reports and problems to people.
