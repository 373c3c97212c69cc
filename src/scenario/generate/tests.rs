//! Tests of generated load.
