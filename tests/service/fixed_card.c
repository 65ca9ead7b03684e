/* An ALSA capture device that offers only 48 kHz, 16-bit stereo, and takes its audio from "source".
 * It is busy while FOLDER holds a file named "busy", and unplugged while it holds one named "absent". */
#include <alsa/asoundlib.h>
#include <alsa/pcm_external.h>

#define SOURCE(io) ((snd_pcm_t *)(io)->private_data)

static int start(snd_pcm_ioplug_t *io) { return snd_pcm_start(SOURCE(io)); }
static int stop(snd_pcm_ioplug_t *io) { snd_pcm_drop(SOURCE(io)); return 0; }
static int prepare(snd_pcm_ioplug_t *io) { return snd_pcm_prepare(SOURCE(io)); }
static int close_source(snd_pcm_ioplug_t *io) { return snd_pcm_close(SOURCE(io)); }
static int count_descriptors(snd_pcm_ioplug_t *io) { return snd_pcm_poll_descriptors_count(SOURCE(io)); }

static int descriptors(snd_pcm_ioplug_t *io, struct pollfd *fds, unsigned space)
{
    return snd_pcm_poll_descriptors(SOURCE(io), fds, space);
}

static int revents(snd_pcm_ioplug_t *io, struct pollfd *fds, unsigned count, unsigned short *events)
{
    return snd_pcm_poll_descriptors_revents(SOURCE(io), fds, count, events);
}

static int configure(snd_pcm_ioplug_t *io, snd_pcm_hw_params_t *params)
{
    unsigned microseconds = io->buffer_size * 1000 / 48;
    return snd_pcm_set_params(SOURCE(io), io->format, io->access, 2, 48000, 0, microseconds);
}

static snd_pcm_sframes_t pointer(snd_pcm_ioplug_t *io)
{
    snd_pcm_sframes_t ready = snd_pcm_avail_update(SOURCE(io));
    if (ready >= (snd_pcm_sframes_t)io->buffer_size)
        ready = io->buffer_size - 1;
    return ready < 0 ? ready : (snd_pcm_sframes_t)((io->appl_ptr + ready) % io->buffer_size);
}

static snd_pcm_sframes_t transfer(snd_pcm_ioplug_t *io, const snd_pcm_channel_area_t *areas,
                                  snd_pcm_uframes_t offset, snd_pcm_uframes_t size)
{
    return snd_pcm_readi(SOURCE(io), (char *)areas->addr + offset * 4, size);
}

static const snd_pcm_ioplug_callback_t callbacks = {
    .start = start, .stop = stop, .prepare = prepare, .close = close_source, .hw_params = configure,
    .pointer = pointer, .transfer = transfer,
    .poll_descriptors_count = count_descriptors, .poll_descriptors = descriptors, .poll_revents = revents,
};

SND_PCM_PLUGIN_DEFINE_FUNC(fixed_card)
{
    static const unsigned layout = SND_PCM_ACCESS_RW_INTERLEAVED, format = SND_PCM_FORMAT_S16_LE;
    snd_pcm_t *source;
    if (access(FOLDER "/absent", F_OK) == 0)
        return -ENOENT;
    if (access(FOLDER "/busy", F_OK) == 0)
        return -EBUSY;
    int error = stream == SND_PCM_STREAM_CAPTURE ? snd_pcm_open(&source, "source", stream, 0) : -EINVAL;
    if (error < 0)
        return error;
    snd_pcm_ioplug_t *io = calloc(1, sizeof *io);
    *io = (snd_pcm_ioplug_t){
        .version = SND_PCM_IOPLUG_VERSION, .name = "fixed card", .callback = &callbacks, .private_data = source,
    };
    if ((error = snd_pcm_ioplug_create(io, name, stream, mode)) < 0)
        return error;
    snd_pcm_ioplug_set_param_list(io, SND_PCM_IOPLUG_HW_ACCESS, 1, &layout);
    snd_pcm_ioplug_set_param_list(io, SND_PCM_IOPLUG_HW_FORMAT, 1, &format);
    snd_pcm_ioplug_set_param_minmax(io, SND_PCM_IOPLUG_HW_CHANNELS, 2, 2);
    snd_pcm_ioplug_set_param_minmax(io, SND_PCM_IOPLUG_HW_RATE, 48000, 48000);
    snd_pcm_ioplug_set_param_minmax(io, SND_PCM_IOPLUG_HW_PERIOD_BYTES, 256, 1 << 16);
    snd_pcm_ioplug_set_param_minmax(io, SND_PCM_IOPLUG_HW_PERIODS, 2, 64);
    *pcmp = io->pcm;
    return 0;
}

SND_PCM_PLUGIN_SYMBOL(fixed_card);
