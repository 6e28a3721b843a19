// The page's data, unpacked when it is first needed. packing.py and payload.py make it.

const MISSING = -(2 ** 31);

function unpack(id) {
  const text = atob(document.getElementById(id).textContent);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

function records(columns) {
  const names = Object.keys(columns);
  return columns[names[0]].map((_, row) => {
    const record = {};
    for (const name of names) record[name] = columns[name][row];
    return record;
  });
}

async function loadContent() {
  const content = await unpack("content").json();
  for (const place of content.places) {
    Object.assign(place, { simulated: content.simulated[place.traces], complete: content.complete[place.traces] });
  }
  content.drivers = records(content.drivers);
  content.drivers.forEach((driver, row) => {
    Object.assign(driver, { row, place: content.places[driver.place], events: [] }, content.details[row]);
  });
  for (const event of records(content.events)) content.drivers[event.row].events.push(event);
  return content;
}

// One array for each column of a recording's samples, with NaN for what is unknown.
function loadTraces(content, place) {
  place.samples ??= unpack(`traces-${place.traces}`).arrayBuffer().then((buffer) => {
    const bytes = new Uint8Array(buffer);
    const count = bytes.length / 4;
    const scales = Object.entries(content.scales);
    const columns = {};
    let at = 0;
    let value = 0;
    for (const [name, scale] of scales) {
      const column = (columns[name] = new Float64Array(count / scales.length));
      for (let i = 0; i < column.length; i++, at++) {
        const folded = bytes[at] | (bytes[count + at] << 8) | (bytes[2 * count + at] << 16) | (bytes[3 * count + at] << 24);
        value = (value + ((folded >>> 1) ^ -(folded & 1))) | 0;
        column[i] = value === MISSING ? NaN : value / scale;
      }
    }
    return columns;
  });
  return place.samples;
}
