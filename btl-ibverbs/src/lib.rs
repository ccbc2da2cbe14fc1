//! The InfiniBand and RoCE transport of oxmpi.
