// Keeps the view after the address's "#", so that a reload or a link shows the same.

const addressParts = [];
let addressTimer = 0;

// `get` returns a value, or null for the default. `set` takes its text, or null.
function keepInAddress(name, get, set) {
  addressParts.push({ name, get, set });
}

function keepControl(control) {
  const property = control.type === "checkbox" ? "checked" : "value";
  const usual = control[property];
  keepInAddress(control.id, () => (control[property] === usual ? null : control[property]),
    (text) => {
      const before = control[property];
      control[property] = text === null ? usual : property === "checked" ? text === "true" : text;
      if (control.selectedIndex < 0) {
        control.value = usual;
      }
      if (control[property] !== before) {
        control.dispatchEvent(new Event(control.type === "search" ? "input" : "change"));
      }
    });
}

// Browsers limit how often an address may change, so it waits for a drag to rest.
function writeAddressSoon() {
  clearTimeout(addressTimer);
  addressTimer = setTimeout(() => {
    const pairs = addressParts.map(({ name, get }) => [name, get()]);
    const text = new URLSearchParams(pairs.filter(([, value]) => value !== null)).toString();
    history.replaceState(null, "", text === "" ? location.href.split("#")[0] : `#${text}`);
  }, 100);
}

function followAddress(draw) {
  const read = () => {
    const given = new URLSearchParams(location.hash.slice(1));
    addressParts.forEach(({ name, set }) => set(given.get(name)));
    draw();
  };
  // The controls come first, since they decide which rows there are to scroll.
  const others = addressParts.splice(0);
  document.querySelectorAll("input, select").forEach(keepControl);
  addressParts.push(...others);
  addEventListener("input", writeAddressSoon);
  addEventListener("hashchange", read);
  read();
}
