//! The way forward for the format: a payload gains a version, and old records are upcast as they are read.
#![allow(dead_code, reason = "each table expands to all that the real one has")]

use crate::codec::Decoder;

mod this_release {
    pub mod notes {
        crate::schema::records! {
            /// A note.
            pub struct Noted {
                /// Its text.
                text: String,
                ..
                /// Whether it is urgent.
                urgent: bool,
            }
        }

        impl crate::rules::Rules for Noted {}
    }

    crate::event::kind::kinds! {
        7 noted notes::Noted Session;
    }
}

mod next_release {
    pub mod notes {
        pub use super::super::this_release::notes::Noted as NotedV1;

        crate::schema::records! {
            /// A note.
            pub struct Noted {
                /// How urgent it is.
                priority: u64,
                /// Its text.
                text: String,
                ..
            }
        }

        impl From<NotedV1> for Noted {
            fn from(old: NotedV1) -> Self {
                Self::new(if old.urgent { 9 } else { 0 }, old.text)
            }
        }

        impl crate::event::kind::Earlier<Noted> for NotedV1 {
            fn of(new: &Noted) -> Option<Self> {
                (new.priority == 0).then(|| Self::new(&new.text))
            }
        }

        impl crate::rules::Rules for Noted {}
    }

    crate::event::kind::kinds! {
        7 noted notes::Noted Session, version 2 after 1 notes::NotedV1;
    }
}

#[test]
fn old_and_new_records_both_read_as_the_new_payload() {
    use next_release::{Kind, Payload, notes::Noted};
    let expected = Payload::from(Noted::new(9, "Hi"));
    let (mut old, mut new) = (Vec::new(), Vec::new());
    this_release::Payload::from(this_release::notes::Noted::new("Hi").urgent(true)).encode(&mut old).unwrap();
    expected.encode(&mut new).unwrap();

    assert_ne!(old, new);
    assert_eq!((this_release::Kind::Noted.version(), Kind::Noted.version()), (1, 2));
    for (version, bytes) in [(1, old), (2, new)] {
        assert_eq!(
            Payload::decode(Kind::from_number(7), version, &mut Decoder::new(&bytes)),
            Ok(Some(expected.clone()))
        );
    }
}

#[test]
fn a_payload_that_needs_nothing_new_is_written_in_the_old_version() {
    let (mut old, mut new) = (Vec::new(), Vec::new());
    this_release::Payload::from(this_release::notes::Noted::new("Hi")).encode(&mut old).unwrap();
    let version = next_release::Payload::from(next_release::notes::Noted::new(0, "Hi")).encode(&mut new);
    assert_eq!((version, new), (Ok(1), old));
}
