//! A label for each place where the engine syncs.

macro_rules! sync_points {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// A place where the engine syncs a file or a folder. The simulated disk can be told to ignore one,
        /// to show that it is needed. The places change with the engine, so go through `ALL` rather than name one.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum SyncPoint {
            $($(#[$doc])* #[doc(hidden)] $name,)*
        }

        #[cfg(feature = "testkit")]
        impl SyncPoint {
            /// Every sync point.
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

sync_points! {
    /// The folders that lead to the logs, before the first write to a store.
    StoreFolders,
    /// The active segment, after an append that must be durable.
    Append,
    /// The active segment, on an explicit sync and on closing.
    Flush,
    /// A full segment, before its successor is made.
    Seal,
    /// A new segment's header, before it gets its name.
    Segment,
    /// A new segment's name, before the head points at it.
    SegmentName,
    /// A new head, before it replaces the old one.
    Head,
    /// The renaming of a new head.
    HeadName,
    /// The last segment of a log that is about to appear.
    Staged,
    /// The renaming by which a log appears.
    Publish,
    /// The renaming by which a log is deleted.
    Delete,
    /// The same renaming if the deleter died, before somebody else removes the files.
    Sweep,
    /// The active segment, once recovery has cut and rewritten its end.
    Recovered,
    /// A log's folder on opening, in case the last writer died between a rename and its sync.
    RecoveredFolder,
    /// The folder that holds a log on opening, in case the log's creator died just after it appeared.
    RecoveredParent,
    /// A folder made inside a log's folder.
    Subfolder,
    /// A torn tail or a damaged file that is kept aside.
    Aside,
    /// The name of what is kept aside, before the original is changed.
    AsideName,
    /// A segment that repair rebuilt, before it replaces the damaged one.
    Repaired,
    /// Somebody else's active segment, before its events go into a fork or to a remote.
    Source,
    /// A file that a fork had to copy.
    Copy,
    /// An artifact's bytes, before it gets its name.
    Artifact,
    /// An artifact's name, before the event that refers to it.
    ArtifactName,
    /// A chunk of a background log, before the log's header counts it.
    Chunk,
    /// A background log's header, once it counts a new chunk.
    ChunkCount,
    /// The removal of files that must not come back: purged artifacts, and what held erased text.
    Purge,
}
