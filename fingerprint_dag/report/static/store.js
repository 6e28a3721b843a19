// The page's data, unpacked when it is first needed. payload.py and traces.py make it.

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

// Rows and numbers become references to each other, and frames become seconds.
async function loadContent() {
  const content = await unpack("content").json();
  const seconds = (frame) => frame / content.frameRate;
  for (const place of content.places) Object.assign(place, content.recordings[place.traces], { drivers: [] });
  content.drivers = records(content.drivers);
  content.drivers.forEach((driver, row) => {
    const attributes = Object.entries(content.attributes).map(([name, values]) => [name, values[row]]);
    Object.assign(driver, content.details[row], {
      row,
      place: content.places[driver.place],
      seen: [seconds(driver.first_frame), seconds(driver.last_frame + 1)],
      attributes: attributes.filter(([, value]) => value !== null),
      events: [],
    });
    driver.place.drivers.push(driver);
  });
  content.events = records(content.events);
  for (const event of content.events) {
    event.driver = content.drivers[event.row];
    event.kind = content.kinds[event.kind];
    event.span = [seconds(event.start_frame), seconds(event.end_frame + 1)];
    event.driver.events.push(event);
  }
  // A drive that is too short for a rate can still hold an event.
  for (const driver of content.drivers) {
    driver.unmeasured = content.kinds.filter((kind, bit) => driver.unmeasured & (1 << bit) && !driver.events.some((event) => event.kind === kind));
  }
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

// The indices of a driver's samples. One that is not there, -1, breaks a line where the track breaks.
function samplesOf(driver, samples) {
  const own = [];
  for (let i = samples.row.indexOf(driver.row); samples.row[i] === driver.row; i++) {
    if (own.length && samples.track[i] !== samples.track[i - 1]) own.push(-1);
    own.push(i);
  }
  return own;
}
