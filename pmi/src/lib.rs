//! What passes between an oxmpi rank and its launcher.
