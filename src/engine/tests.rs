//! Laws of the engine, on a made-up cloud.
