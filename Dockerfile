# An Outlast worker. The agents' `exec` tool runs in this image too, so add what their commands need.
FROM python:3.11.17-slim-bookworm

ENV PYTHONUNBUFFERED=1 \
    OUTLAST_HOME=/var/lib/outlast

# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --create-home outlast \
    && install --directory --owner outlast --group outlast --mode 700 "$OUTLAST_HOME"

# The build writes beside the sources. A writable mount keeps both out of the image.
RUN --mount=type=bind,target=/source,rw \
    cd /source && pip install --no-cache-dir -c constraints.txt ".[postgres]"

USER 10001:10001
WORKDIR /home/outlast
ENTRYPOINT ["outlast"]
CMD ["worker"]
