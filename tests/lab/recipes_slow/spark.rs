//! The recipe of the Spark page.
