//! Session ids that a person can say.

const ADJECTIVES: &str = "\
    able agile airy amber ample azure balmy bold brave breezy bright brisk bronze busy calm candid \
    careful cheery chilly civil clean clear clever cloudy cool coral cosy crisp curly dapper daring deep \
    deft dewy dusky eager early earnest easy even exact fair fancy fast fine firm fleet fluffy \
    fond frank fresh frosty gentle giant glad glossy golden grand green handy happy hardy hazy hearty \
    honest humble icy ivory jade jolly keen kind leafy level light limber lively lofty loyal lucid \
    lucky lunar mellow merry mighty mild misty modest mossy neat nimble noble olive open patient plain \
    plucky polar polite proud quick quiet rapid ready regal robust rosy round rustic sandy sharp shiny \
    silent silver sleek smooth snowy snug solar solid spry steady sunny swift tidy vivid warm witty";

const NOUNS: &str = "\
    acorn alder anchor anvil aspen badger basin beacon beaver birch bison bramble bridge brook cabin canyon \
    cedar cliff clover comet compass condor cove crane creek cricket delta dingo dolphin dune eagle elm \
    ember falcon fern ferret finch fjord forest fox gecko geyser glacier glade grove gull harbor hare \
    hawk hazel heron hill ibis island ivy jackal juniper kestrel kite koala lagoon lake lantern larch \
    lark lemur lichen lily linden llama lotus lynx magpie maple marsh marten meadow mesa moose moth \
    newt oak oasis ocean orchard oriole osprey otter owl panda pebble pelican pine plover pond poplar \
    prairie puffin quail quartz raven reed reef ridge river robin rowan salmon seal sparrow spruce stork \
    summit swan tapir thistle thrush tiger trout tulip tundra turtle valley walnut walrus willow wren zebra";

/// Makes an id such as `brisk-amber-heron` from one random number. Its two adjectives differ.
pub fn word_id(random: u64) -> String {
    let mut rest = random;
    let mut draw = |words: &mut Vec<&'static str>| {
        let count = words.len() as u64;
        let word = words.remove((rest % count) as usize);
        rest /= count;
        word
    };
    let mut adjectives = ADJECTIVES.split(' ').collect();
    [draw(&mut adjectives), draw(&mut adjectives), draw(&mut NOUNS.split(' ').collect())].join("-")
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn each_list_has_128_distinct_lowercase_words() {
        for list in [ADJECTIVES, NOUNS] {
            assert_eq!(list.split(' ').collect::<BTreeSet<_>>().len(), 128);
            assert!(
                list.split(' ').all(|word| !word.is_empty() && word.bytes().all(|b| b.is_ascii_lowercase()))
            );
        }
    }

    #[test]
    fn the_adjectives_differ() {
        for random in 0..128 * 127 {
            let id = word_id(random);
            let words: Vec<_> = id.split('-').collect();
            assert!(words.len() == 3 && words[0] != words[1], "{id}");
        }
    }
}
