//! The recipe of the Rocky page.
