// @ts-check
// What the reader is looking at, kept after the `#` of the page's address.

const readAddress = () => new URLSearchParams(location.hash.slice(1));

/** @param {Record<string, string>} values Empty ones are left out. */
const addressOf = (values) => `#${new URLSearchParams(Object.entries(values).filter(([, value]) => value))}`;

/**
 * @param {Record<string, string>} values
 * @param {boolean} isStep Whether Back should undo it. Typing, dragging and moving by key are no steps.
 */
function writeAddress(values, isStep) {
  const address = addressOf(values);
  if (address === (location.hash || "#")) return;
  try {
    if (isStep) history.pushState(null, "", address);
    else history.replaceState(null, "", address);
  } catch {
    // Safari limits how often the address may change. The next change catches up.
  }
}
