// The scrubber, and the page's forms.
import { show } from './page.js'
import './requests.js'
import { steerWith } from './steer.js'

const scrubber = document.getElementById('scrubber')
const steer = document.getElementById('steer')

scrubber.addEventListener('input', () => {
  const url = new URL(scrubber.dataset.url, location.href)
  if (scrubber.value !== scrubber.max) url.searchParams.set('n', scrubber.value)
  show(url)
})
// Once moved by hand, a control no longer follows its attribute.
document.addEventListener('refreshed', () => (scrubber.value = scrubber.getAttribute('value')))

if (steer) steerWith(steer)
